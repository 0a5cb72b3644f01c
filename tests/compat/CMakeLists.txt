# Programs written against the first release, as an outside project. Every later release has to
# build and pass them unchanged.
cmake_minimum_required(VERSION 3.25)
project(compat CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(lockstep 0.1 REQUIRED)
find_package(GTest REQUIRED)
enable_testing()

foreach(layer base job text data hub comm collectives ops models tasks optim report training cli)
  if(NOT TARGET lockstep::${layer})
    message(FATAL_ERROR "The released target lockstep::${layer} is gone.")
  endif()
endforeach()

# Each program is one translation unit, so that LibTorch's headers are parsed once. The
# declarations come first, before anything else has included the headers that they pin.
function(compat_program name library)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${name} PRIVATE
    -O0 -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror)
  target_link_libraries(${name} PRIVATE ${library} GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

compat_program(uses_job lockstep::job declarations/job.cpp job_test.cpp)
compat_program(uses_data lockstep::data declarations/data.cpp text_test.cpp data_test.cpp)
compat_program(uses_all lockstep::lockstep
  declarations/models.cpp declarations/training.cpp hub_test.cpp ops_test.cpp layers_test.cpp
  models_test.cpp optim_test.cpp tasks_test.cpp report_test.cpp training_test.cpp main.cpp)
