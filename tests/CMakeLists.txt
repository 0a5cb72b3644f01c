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
    lockstep_unity(${name}_test)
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
lockstep_layer_tests(tasks lockstep_cli)
lockstep_layer_tests(optim)
lockstep_layer_tests(report)
lockstep_layer_tests(training)

add_library(fault_shim SHARED training/fault_shim.cpp)
target_link_libraries(fault_shim PRIVATE lockstep_warnings ${CMAKE_DL_LIBS})
set_target_properties(fault_shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

add_library(flock_shim SHARED hub/flock_shim.cpp)
target_link_libraries(flock_shim PRIVATE lockstep_warnings)
set_target_properties(flock_shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# The same tests hold the CUDA kernels to fp64 on a GPU, and in a CPU build on fibers.
file(GLOB kernel_tests CONFIGURE_DEPENDS kernels/*_test.cpp)
add_executable(kernels_test ${kernel_tests})
lockstep_unity(kernels_test)
target_include_directories(kernels_test PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(kernels_test PRIVATE lockstep_ops lockstep_test_support GTest::gmock_main)
add_test(NAME kernels COMMAND kernels_test --gtest_brief=1)

# The kernels' own source, built by the host's compiler with those options.
function(lockstep_kernels_on_cpu name)
  file(GLOB kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/ops/cuda/*.cu")
  set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
    "-include;${CMAKE_CURRENT_SOURCE_DIR}/support/cuda_on_cpu/cuda_on_cpu.h;-Wno-unknown-pragmas")
  add_library(${name} STATIC EXCLUDE_FROM_ALL ${kernels} support/cuda_on_cpu/fibers.cpp)
  target_include_directories(${name} INTERFACE "${PROJECT_SOURCE_DIR}/src")
  target_compile_options(${name} PRIVATE -fno-strict-aliasing ${ARGN})
  target_link_libraries(${name} PRIVATE lockstep_ops lockstep_warnings)
endfunction()

if(LOCKSTEP_CUDA)
  target_sources(kernels_test PRIVATE kernels/on_gpu.cpp)
  target_link_libraries(kernels_test PRIVATE lockstep_collectives)
  add_subdirectory(null_gpu EXCLUDE_FROM_ALL)
else()
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  lockstep_kernels_on_cpu(sanitized_kernels -O0 ${sanitizers})
  target_sources(kernels_test PRIVATE kernels/on_fibers.cpp)
  target_link_libraries(kernels_test PRIVATE sanitized_kernels)
  target_link_options(kernels_test PRIVATE ${sanitizers})

  # LibTorch takes one accelerator at a time, so the stand-in cannot live beside CUDA.
  lockstep_kernels_on_cpu(kernels_on_cpu -O1)
  file(GLOB sources CONFIGURE_DEPENDS support/stand_in/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(stand_in OBJECT ${sources})
  lockstep_unity(stand_in)
  target_link_libraries(stand_in PUBLIC
    lockstep_training kernels_on_cpu lockstep_test_support PkgConfig::mpi)
  add_executable(train_stand_in support/stand_in/main.cpp)
  target_link_libraries(train_stand_in PRIVATE stand_in lockstep_cli)
  add_executable(model_probe_stand_in training/model_probe.cpp)
  target_compile_definitions(model_probe_stand_in PRIVATE LOCKSTEP_STAND_IN)
  target_link_libraries(model_probe_stand_in PRIVATE stand_in)
endif()

# tests/fuzz/run.sh builds these. They are listed here only for clang-tidy's compile database.
file(GLOB fuzzers CONFIGURE_DEPENDS fuzz/*_fuzzer.cpp)
if(fuzzers)
  add_library(fuzzers_for_lint OBJECT EXCLUDE_FROM_ALL ${fuzzers})
  target_link_libraries(fuzzers_for_lint PRIVATE lockstep_training lockstep_test_support)
  target_include_directories(fuzzers_for_lint PRIVATE "${PROJECT_SOURCE_DIR}/src")
endif()

# tests/compat is a project of its own, and is listed here for the same reason.
file(GLOB_RECURSE compat_sources CONFIGURE_DEPENDS compat/*.cpp)
add_library(compat_for_lint OBJECT EXCLUDE_FROM_ALL ${compat_sources})
lockstep_unity(compat_for_lint)
target_link_libraries(compat_for_lint PRIVATE lockstep_cli lockstep_test_support GTest::gtest)
