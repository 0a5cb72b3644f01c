# A project of its own, since libFuzzer needs clang and every source needs the sanitizers.
cmake_minimum_required(VERSION 3.25)
project(lockstep_fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
cmake_path(SET root NORMALIZE "${PROJECT_SOURCE_DIR}/../../")

find_package(PkgConfig REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(Boost REQUIRED CONFIG COMPONENTS program_options)
find_package(simdjson REQUIRED)
pkg_check_modules(c_libraries REQUIRED IMPORTED_TARGET
  icu-i18n icu-uc libcrypto libcurl libxxhash libpcre2-8 libutf8proc libzip liblzma parquet zlib)
find_library(ICONV_LIBRARY iconv)

include_directories("${root}include" "${root}src" "${root}tests")
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_compile_options(-O1 -gline-tables-only -fno-omit-frame-pointer
  -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)
# The libraries need the C++ runtime that lies beside them, which may be newer than clang's.
link_directories(${c_libraries_LIBRARY_DIRS})
link_libraries(spdlog::spdlog simdjson::simdjson yaml-cpp::yaml-cpp Boost::program_options
  PkgConfig::c_libraries $<$<BOOL:${ICONV_LIBRARY}>:${ICONV_LIBRARY}>)

foreach(layer base job text data hub report)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${root}src/${layer}/*.cpp")
  add_library(${layer} STATIC ${sources})
endforeach()

# What reading a run's records needs of the training layer.
set(records checkpoint checkpoint_record durable_files identity progress saved_form weight_files
  ../output/run_record ../../optim/schedule)
list(TRANSFORM records REPLACE ".+" "${root}src/training/checkpoint/\\0.cpp")
add_library(records STATIC ${records})
target_link_libraries(records PRIVATE torch_cpu c10)

# Tracing comparisons would spend most of the time in the search for a misspelt key's nearest.
target_compile_options(job PRIVATE -fno-sanitize-coverage=trace-cmp)

function(fuzzer name)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE ${ARGN} base)
endfunction()

fuzzer(data data job text hub)
fuzzer(dataset data job text hub)
fuzzer(record records report job hub)
fuzzer(store data)
fuzzer(job job)
fuzzer(template text)
fuzzer(tokenizer text)
fuzzer(weights hub)
