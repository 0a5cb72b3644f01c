// Runs the tests, or after the word `run`, a command line as a program that embeds Lockstep would.

#include <gtest/gtest.h>
#include <lockstep/cli/run.h>
#include <lockstep/text/tokenizer.h>

#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "run") {
    for (const int id : lockstep::Tokenizer::bytes().encode("Hi")) std::printf("%d ", id);
    const std::vector<std::string> arguments(argv + 2, argv + argc);
    return lockstep::run(arguments, *lockstep::make_accelerator());
  }
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
