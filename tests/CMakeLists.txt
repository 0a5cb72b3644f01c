find_package(GTest REQUIRED)

add_library(lockstep_test_support INTERFACE)
target_include_directories(lockstep_test_support INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(lockstep_test_support INTERFACE
  LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Test code is not worth the optimizer's time.
target_compile_options(lockstep_test_support INTERFACE -O0)
target_link_libraries(lockstep_test_support INTERFACE lockstep_warnings)

# In a layer's folder, the *_test.cpp files make one GoogleTest program, and each *_probe.cpp is a
# small program that the Python tests drive.
function(lockstep_layer_tests name)
  file(GLOB tests CONFIGURE_DEPENDS ${name}/*_test.cpp)
  if(tests)
    add_executable(${name}_test ${tests})
    target_link_libraries(${name}_test PRIVATE
      lockstep_${name} lockstep_test_support GTest::gmock_main ${ARGN})
    add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  endif()
  file(GLOB probes CONFIGURE_DEPENDS ${name}/*_probe.cpp)
  foreach(source IN LISTS probes)
    cmake_path(GET source STEM probe)
    add_executable(${probe} "${source}")
    target_link_libraries(${probe} PRIVATE lockstep_${name} lockstep_test_support ${ARGN})
  endforeach()
endfunction()

lockstep_layer_tests(base)
lockstep_layer_tests(job)
lockstep_layer_tests(text)
lockstep_layer_tests(data ZLIB::ZLIB)
lockstep_layer_tests(hub)
lockstep_layer_tests(comm)
lockstep_layer_tests(ops lockstep_collectives)
lockstep_layer_tests(models)
lockstep_layer_tests(optim)
lockstep_layer_tests(report)
lockstep_layer_tests(training)

add_library(fault_shim SHARED training/fault_shim.cpp)
target_link_libraries(fault_shim PRIVATE lockstep_warnings ${CMAKE_DL_LIBS})
set_target_properties(fault_shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# LibTorch takes one accelerator at a time, so the stand-in cannot live beside CUDA.
if(NOT LOCKSTEP_CUDA)
  file(GLOB stand_in CONFIGURE_DEPENDS support/stand_in/*.cpp)
  add_executable(train_stand_in ${stand_in})
  target_link_libraries(train_stand_in PRIVATE lockstep_cli lockstep_test_support PkgConfig::mpi)
endif()

# tests/fuzz/run.sh builds these. They are listed here only for clang-tidy's compile database.
file(GLOB fuzzers CONFIGURE_DEPENDS fuzz/*_fuzzer.cpp)
if(fuzzers)
  add_library(fuzzers_for_lint OBJECT EXCLUDE_FROM_ALL ${fuzzers})
  target_link_libraries(fuzzers_for_lint PRIVATE lockstep_data lockstep_hub lockstep_test_support)
endif()
