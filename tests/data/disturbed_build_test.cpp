// Things that happen to a build from outside. They are done from its heartbeats.

#include <zlib.h>

#include <csignal>

#include "corpus_fixture.h"
#include "lockstep/base/hash.h"

namespace lockstep {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

/// Several of the readers' pieces long, even when packed, but quick to tokenize.
std::string wide_table(int rows, char letter) {
  std::string table = "text,unused\n";
  for (int row = 0; row < rows; ++row) {
    table += fmt::format("{}{},\"", letter, row);
    for (int i = 0; i < 500; ++i) table += fmt::format("{:016x}", mix(row, i));
    table += "\"\n";
  }
  return table;
}

class ChangingFile : public testing::CorpusFixture,
                     public ::testing::WithParamInterface<const char*> {
 protected:
  /// In place, unless `replace` is set, and with the old modification time.
  void save(const std::string& table, bool replace = false) {
    const fs::path path = scratch.path() / GetParam();
    const fs::path written = replace ? scratch.path() / "new" : path;
    gzFile out = gzopen(written.c_str(), path.extension() == ".gz" ? "wb0" : "wbT");
    gzwrite(out, table.data(), table.size());
    gzclose(out);
    fs::last_write_time(written, time_);
    fs::rename(written, path);
    job.data.train_file = {path.string()};
  }

 private:
  fs::file_time_type time_ = fs::file_time_type::clock::now();
};

TEST_P(ChangingFile, IsRefusedOrReadWholeAndNeverMisnamesAStore) {
  const std::string first = wide_table(20, 'a');
  save(first);
  const std::vector<std::string> expected = texts(load().train);
  ASSERT_THAT(expected, SizeIs(20));
  options.cache_dir = scratch.path() / "cache";
  int refused = 0;
  for (const auto& [second, replace] : {std::pair(wide_table(25, 'a'), false),
                                        {wide_table(12, 'a'), false},
                                        {first.substr(0, 100'000), false},
                                        {wide_table(20, 'b'), false},
                                        {wide_table(20, 'b'), true}}) {
    // The first heartbeat follows the hashing. The change is undone two later, or at the end.
    for (const int undone_after : {2, 1000}) {
      for (int at = 1, beats = 1; at <= beats; ++at) {
        fs::remove_all(options.cache_dir);
        beats = 0;
        options.heartbeat = [&] {
          if (++beats == at) save(second, replace);
          if (beats == at + undone_after) save(first);
        };
        try {
          EXPECT_EQ(texts(load().train), expected) << at;
        } catch (const InputError& error) {
          ++refused;
          // Only a change that was undone can pass for a broken file.
          if (beats < at + undone_after) {
            EXPECT_THAT(error.what(), HasSubstr(fmt::format("{} changed while", GetParam())));
          }
          beats = at + 1;
        }
        options.heartbeat = no_heartbeat;
        save(first);
        ASSERT_EQ(texts(load().train), expected) << at;
      }
    }
  }
  EXPECT_GT(refused, 50);
}

INSTANTIATE_TEST_SUITE_P(Packing, ChangingFile, ::testing::Values("a.csv", "a.csv.gz"));

class SharedCache : public testing::CorpusFixture {
 protected:
  SharedCache() {
    options.cache_dir = scratch.path() / "cache";
    fs::create_directory(options.cache_dir);
    job.data.train_file = file("a.txt", "abc");
  }

  std::vector<fs::path> files_ending(const char* extension) {
    std::vector<fs::path> paths;
    for (const auto& entry : fs::directory_iterator(options.cache_dir)) {
      if (entry.path().extension() == extension) paths.push_back(entry.path());
    }
    return paths;
  }

  void once_while_building(const std::function<void()>& act) {
    options.heartbeat = [this, act] {
      if (!acted_ && !files_ending(".partial").empty()) {
        acted_ = true;
        act();
      }
    };
  }

  void run_another_job(const std::string& text) {
    Job other = job;
    other.data.train_file = file("b.txt", text);
    load_corpus(other, tokenizer, {.cache_dir = options.cache_dir});
  }

  static void age(const fs::path& path, int minutes) {
    fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::minutes(minutes));
  }

 private:
  bool acted_ = false;
};

TEST_F(SharedCache, LosesTheFilesOfAKilledBuildToTheNextJob) {
  once_while_building([] { std::raise(SIGKILL); });
  EXPECT_EXIT(load(), ::testing::KilledBySignal(SIGKILL), "");
  ASSERT_THAT(files_ending(".partial"), SizeIs(4));
  run_another_job("other");
  EXPECT_THAT(files_ending(".partial"), IsEmpty());
}

TEST_F(SharedCache, KeepsAnotherHostsFilesUntilTheyFallSilent) {
  // No process here has that id.
  const fs::path foreign = scratch.write("cache/k.tokens.ab12-99999999-1.partial", "");
  age(foreign, 5);
  load();
  EXPECT_TRUE(fs::exists(foreign));
  age(foreign, 15);
  EXPECT_TRUE(load().reused_cache);
  EXPECT_FALSE(fs::exists(foreign));
}

TEST_F(SharedCache, KeepsALiveBuildsFilesAndLetsASuspendedOneStartOver) {
  once_while_building([&] {
    run_another_job("other");
    EXPECT_THAT(files_ending(".partial"), SizeIs(4));
    for (const fs::path& path : files_ending(".partial")) age(path, 15);
    run_another_job("other");
    EXPECT_THAT(files_ending(".partial"), IsEmpty());
  });
  EXPECT_EQ(texts(load().train).at(0), "abc");
  EXPECT_THAT(files_ending(".tokens"), SizeIs(2));
}

TEST_F(SharedCache, KeepsTheStoreOfABuilderThatNoLockHeldBack) {
  const fs::path first = scratch.path() / "first";
  once_while_building([&] {
    fs::remove(files_ending(".lock").at(0));
    run_another_job("abc");
    fs::create_hard_link(files_ending(".tokens").at(0), first);
  });
  EXPECT_EQ(texts(load().train).at(0), "abc");
  EXPECT_TRUE(fs::equivalent(files_ending(".tokens").at(0), first));
}

}  // namespace
}  // namespace lockstep
