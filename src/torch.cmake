# Makes the targets lockstep_torch and lockstep_cuda. LibTorch's own CMake package wants much that
# Lockstep does not use, such as cuDNN's and MKL's development files, so it is left aside.
set(LOCKSTEP_TORCH "" CACHE PATH "LibTorch's folder: an unpacked zip, or a pip wheel's `torch`")

set(torch_places "")
if(LOCKSTEP_TORCH)
  set(torch_places PATHS "${LOCKSTEP_TORCH}" NO_DEFAULT_PATH)
endif()
find_path(torch_headers ATen/core/Tensor.h ${torch_places} PATH_SUFFIXES include torch/include NO_CACHE)
if(NOT torch_headers)
  message(FATAL_ERROR "LibTorch was not found. Set -DLOCKSTEP_TORCH to the folder that holds its "
    "include and lib; it is now \"${LOCKSTEP_TORCH}\".")
endif()
get_filename_component(torch_root "${torch_headers}/.." ABSOLUTE)
if(IS_SYMLINK "${torch_root}")
  file(REAL_PATH "${torch_root}" torch_root)
  set(torch_headers "${torch_root}/include")
endif()

set(torch_version "")
if(EXISTS "${torch_headers}/torch/headeronly/version.h")
  file(STRINGS "${torch_headers}/torch/headeronly/version.h" torch_version
    REGEX "^#define TORCH_VERSION_(MAJOR|MINOR) ")
  string(REGEX MATCHALL "[0-9]+" torch_version "${torch_version}")
  list(JOIN torch_version . torch_version)
endif()
if("${torch_version}" VERSION_LESS 2.10)
  message(FATAL_ERROR "The LibTorch in ${torch_root} is older than 2.10. Set -DLOCKSTEP_TORCH to "
    "the folder of one from 2.10 to 2.16.")
elseif(torch_version VERSION_GREATER 2.16)
  message(WARNING "LibTorch ${torch_version} is newer than those that Lockstep is tested with, "
    "2.10 to 2.16.")
endif()
message(STATUS "Found LibTorch ${torch_version}: ${torch_root}")

function(lockstep_find_torch_library name)
  find_library(${name}_library ${name} PATHS "${torch_root}" NO_DEFAULT_PATH NO_CACHE
    PATH_SUFFIXES lib lib64 "lib/${CMAKE_LIBRARY_ARCHITECTURE}")
  if(NOT ${name}_library)
    message(FATAL_ERROR "The LibTorch in ${torch_root} has no lib${name}.so.")
  endif()
  return(PROPAGATE ${name}_library)
endfunction()
lockstep_find_torch_library(torch_cpu)
lockstep_find_torch_library(c10)

# A wheel or a zip also carries headers of fmt and oneDNN, which would hide those of the libraries
# that are linked. Such a LibTorch is included through links to its own headers alone.
if(EXISTS "${torch_headers}/fmt" AND NOT EXISTS "${torch_root}/lib/pkgconfig/fmt.pc")
  set(torch_links "${CMAKE_BINARY_DIR}/libtorch-${torch_version}")
  file(MAKE_DIRECTORY "${torch_links}")
  foreach(folder ATen c10 torch)
    file(CREATE_LINK "${torch_headers}/${folder}" "${torch_links}/${folder}" SYMBOLIC)
  endforeach()
  set(torch_headers "${torch_links}")

  # It has its own OpenMP runtime too. With a second one, its thread count would not reach our loops.
  file(GLOB torch_openmp "${torch_root}/lib/libgomp*.so*")
  if(torch_openmp)
    list(GET torch_openmp 0 torch_openmp)
    set(OpenMP_gomp_LIBRARY "${torch_openmp}" CACHE FILEPATH "LibTorch's OpenMP runtime" FORCE)
  endif()
endif()
find_package(OpenMP REQUIRED COMPONENTS CXX)

add_library(lockstep_torch INTERFACE IMPORTED)
target_include_directories(lockstep_torch INTERFACE "${torch_headers}")
target_link_libraries(lockstep_torch INTERFACE "${torch_cpu_library}" "${c10_library}" OpenMP::OpenMP_CXX)
target_compile_definitions(lockstep_torch INTERFACE AT_PER_OPERATOR_HEADERS)

if(LOCKSTEP_CUDA)
  lockstep_find_torch_library(torch_cuda)
  lockstep_find_torch_library(c10_cuda)
  find_package(CUDAToolkit REQUIRED)
  # Otherwise the program would load two CUDA runtimes.
  file(STRINGS "${c10_cuda_library}" torch_cuda_major LIMIT_COUNT 1
    REGEX "^libcudart[-0-9a-f]*\\.so\\.[0-9]+$")
  string(REGEX MATCH "[0-9]+$" torch_cuda_major "${torch_cuda_major}")
  if(torch_cuda_major AND NOT torch_cuda_major EQUAL CUDAToolkit_VERSION_MAJOR)
    message(FATAL_ERROR "nvcc is for CUDA ${CUDAToolkit_VERSION} (${CUDAToolkit_NVCC_EXECUTABLE}), "
      "but LibTorch ${torch_version} is for CUDA ${torch_cuda_major} (${torch_root}). Their major "
      "versions must be equal. Put an nvcc ${torch_cuda_major} on PATH and delete "
      "${CMAKE_BINARY_DIR}, or choose a LibTorch for CUDA ${CUDAToolkit_VERSION_MAJOR}; see "
      "docs/install.md.")
  endif()
  # A process loads one NCCL, so a wheel's comes first. It has no libnccl.so.
  cmake_path(SET wheel_nccl NORMALIZE "${torch_root}/../nvidia/nccl")
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 NAMES_PER_DIR REQUIRED
    HINTS "${wheel_nccl}/lib" "${torch_root}/lib")
  find_path(NCCL_INCLUDE_DIR nccl.h REQUIRED HINTS "${wheel_nccl}/include" ${CUDAToolkit_INCLUDE_DIRS})
  add_library(lockstep_cuda INTERFACE IMPORTED)
  target_include_directories(lockstep_cuda INTERFACE "${NCCL_INCLUDE_DIR}")
  # torch_cuda registers its kernels as it loads, so it must stay linked with no symbol used.
  target_link_libraries(lockstep_cuda INTERFACE
    "-Wl,--push-state,--no-as-needed,${torch_cuda_library},--pop-state"
    "${c10_cuda_library}" "${NCCL_LIBRARY}" CUDA::cudart)
endif()
