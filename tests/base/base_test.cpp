#include <gmock/gmock.h>

#include <array>
#include <set>

#include "lockstep/base/environment.h"
#include "lockstep/base/error.h"
#include "lockstep/base/files.h"
#include "lockstep/base/hash.h"
#include "lockstep/base/kernel_files.h"
#include "lockstep/base/memory.h"
#include "support/scratch.h"

namespace lockstep {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::Scratch;
using ::testing::ThrowsMessage;

TEST(Environment, TellsUnsetFromEmptyAndNumbersFromText) {
  const Environment environment({{"EMPTY", ""}, {"COUNT", "-12"}, {"LIST", "4,2"}});
  EXPECT_EQ(environment.get("EMPTY"), "");
  EXPECT_EQ(environment.get("UNSET"), std::nullopt);
  EXPECT_EQ(environment.get_integer("COUNT"), -12);
  for (const char* name : {"EMPTY", "LIST", "UNSET"}) EXPECT_FALSE(environment.get_integer(name));
}

TEST(Environment, FindsTheCacheFolder) {
  EXPECT_EQ(Environment({{"HOME", "/h"}, {"XDG_CACHE_HOME", "/c"}}).cache_home(), "/c");
  EXPECT_EQ(Environment({{"HOME", "/h"}, {"XDG_CACHE_HOME", ""}}).cache_home(), "/h/.cache");
}

TEST(Environment, CopiesThisProcessesVariables) {
  ::setenv("LOCKSTEP_TEST_VARIABLE", "a=b", 1);
  EXPECT_EQ(Environment::of_this_process().get("LOCKSTEP_TEST_VARIABLE"), "a=b");
}

TEST(Hash, MixIsSplitMix64) {
  // The published generator's first outputs for the seed 1234567.
  EXPECT_EQ(mix(1234567, 0), 6457827717110365317ULL);
  EXPECT_EQ(mix(1234567, 1), 3203168211198807973ULL);
}

TEST(Hash, DigestsAreXxh3) {
  // From Python's xxhash.
  EXPECT_EQ(Hasher().add(std::as_bytes(std::span("abc", 3))).hex(),
            "06b05ab6733a618578af5f94892f3950");
  EXPECT_EQ(hash64("abc"), 0x78af5f94892f3950ULL);
}

TEST(Hash, FieldBoundariesChangeTheDigest) {
  EXPECT_NE(Hasher().add_field("ab").add_field("c").hex(),
            Hasher().add_field("a").add_field("bc").hex());
}

TEST(Files, WhatIsWrittenReadsBackInEveryWay) {
  const Scratch scratch;
  const std::string body(1'500'000, 'x');
  const fs::path path = scratch.write("file", body);
  File::append(path).write("end");
  const std::string whole = body + "end";
  EXPECT_TRUE(read_file(path) == whole);
  EXPECT_TRUE(MappedFile(path).text() == whole);
  EXPECT_EQ(hash_file(path), Hasher().add(std::as_bytes(std::span(whole))).hex());
  std::string tail(3, ' ');
  File::open(path).read_at(body.size(), std::as_writable_bytes(std::span(tail)));
  EXPECT_EQ(tail, "end");
  EXPECT_EQ(MappedFile(scratch.write("file", "")).text(), "");
}

TEST(Files, ErrorsNameThePathAndTheCause) {
  const Scratch scratch;
  EXPECT_THAT([&] { read_file(scratch.path() / "absent"); },
              ThrowsMessage<InputError>(AllOf(HasSubstr("absent"), HasSubstr("No such file"))));
  EXPECT_THAT([&] { read_file(scratch.path()); }, ThrowsMessage<InputError>(HasSubstr("folder")));
  std::array<std::byte, 4> four{};
  EXPECT_THAT([&] { File::open(scratch.write("short", "abc")).read_at(0, four); },
              ThrowsMessage<InputError>(HasSubstr("short is truncated at byte 3")));
  EXPECT_THAT([] { File::append("/dev/full").write("x"); },
              ThrowsMessage<Error>(HasSubstr("No space left")));
}

TEST(Files, AnAtomicWriteKeepsOpenReadersOnTheOldContentAndLeavesNoTempFile) {
  const Scratch scratch;
  const fs::path path = scratch.write("file", "old");
  const MappedFile reader(path);
  write_atomically(path, "new");
  EXPECT_EQ(reader.text(), "old");
  EXPECT_EQ(read_file(path), "new");

  const fs::path folder = scratch.write("folder/inside", "").parent_path();
  EXPECT_THROW(write_atomically(folder, "text"), Error);
  const std::set<fs::path> left(fs::directory_iterator(scratch.path()), {});
  EXPECT_THAT(left, ElementsAre(path, folder));
}

TEST(Files, ALockHasOneHolderAndItsWaiterSendsHeartbeats) {
  const Scratch scratch;
  const fs::path path = scratch.path() / "lock";
  auto holder = FileLock::try_acquire(path);
  ASSERT_TRUE(holder);
  EXPECT_FALSE(FileLock::try_acquire(path));
  const FileLock waiter = FileLock::acquire(path, [&] { holder.reset(); });
  EXPECT_FALSE(holder);
  EXPECT_FALSE(FileLock::try_acquire(path));
}

TEST(Memory, PeakRssIncludesFreedMemory) {
  const std::int64_t size = peak_resident_bytes() + 50'000'000;
  EXPECT_EQ(std::string(size, 'x').back(), 'x');
  EXPECT_GT(peak_resident_bytes(), size);
  EXPECT_LT(peak_resident_bytes(), 2 * size);
}

TEST(Memory, TheTightestCgroupLimitAppliesAndCachedFilesCountAsFree) {
  const Scratch root;
  root.write("proc/meminfo", "MemTotal:  90 kB\nMemFree:  1 kB\nMemAvailable:  8 kB\n");
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("proc/self/mountinfo", "2 0 0:2 / /cg rw shared:9 - cgroup2 cgroup2 rw\n");
  root.write("cg/job/step/memory.max", "max\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 8192);
  root.write("cg/job/memory.max", "5000\n");
  root.write("cg/job/memory.current", "4000\n");
  root.write("cg/job/memory.stat", "anon 1000\ninactive_file 2500\nactive_file 500\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 4000);
}

TEST(Memory, AContainerSeesItsVersion1CgroupAtTheMountPoint) {
  const Scratch root;
  root.write("proc/meminfo", "MemAvailable:  8 kB\n");
  root.write("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/7\n");
  root.write("proc/self/mountinfo",
             "1 0 0:1 / /cpu rw - cgroup cgroup rw,cpu\n"
             "2 0 0:2 /docker/7 /memory rw - cgroup cgroup rw,memory\n");
  EXPECT_THAT(cgroup_folders("memory", root.path()), ElementsAre(root.path() / "memory"));
  root.write("memory/memory.limit_in_bytes", "3000\n");
  root.write("memory/memory.usage_in_bytes", "2000\n");
  root.write("memory/memory.stat", "inactive_file 1\ntotal_inactive_file 700\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 1700);
}

}  // namespace
}  // namespace lockstep
