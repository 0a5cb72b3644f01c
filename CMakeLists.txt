cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "Release or Debug")
set(CMAKE_CXX_FLAGS_RELEASE -O2 CACHE STRING "Compiler flags of the Release build")
project(lockstep VERSION 0.2.0 LANGUAGES C CXX)

option(LOCKSTEP_CUDA "Build the CUDA and NCCL back end" OFF)
option(LOCKSTEP_TESTS "Build the tests" ON)
option(LOCKSTEP_WERROR "Treat compiler warnings as errors" OFF)
option(LOCKSTEP_UNITY "Compile the files of each folder as one unit" ON)
option(LOCKSTEP_KIT "Install a kit for a node with no network; launch/kit.sh sets it" OFF)
set(LOCKSTEP_BUNDLE "$ENV{LOCKSTEP_PREFIX}" CACHE PATH
  "Installing copies what train needs from this folder, so that it runs without it")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

if(LOCKSTEP_CUDA)
  # The last is also built as PTX, which the driver compiles for newer cards.
  set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "GPU generations to build for")
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
  enable_language(CUDA)
  if(CMAKE_VERSION VERSION_LESS 3.25.2)  # Debian 12's does not know that nvcc has C++20.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
endif()

include(src/dependencies.cmake)
add_subdirectory(src)
if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
include(src/install/install.cmake)
