# The null GPU, and what its tests need besides `train`.
set(folder "${PROJECT_BINARY_DIR}/null_gpu")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${folder}")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${folder}")

file(GLOB mock_sources CONFIGURE_DEPENDS mock/*.cpp)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/mock/exports.map")
add_library(null_gpu_mock SHARED ${mock_sources})
target_include_directories(null_gpu_mock SYSTEM PRIVATE
  ${CUDAToolkit_INCLUDE_DIRS} "${NCCL_INCLUDE_DIR}")
target_link_libraries(null_gpu_mock PRIVATE lockstep_warnings ${CMAKE_DL_LIBS} Threads::Threads)
# With its own C++ library and no search path, it can be preloaded into any program.
target_link_options(null_gpu_mock PRIVATE
  -static-libstdc++ -static-libgcc "LINKER:--version-script=${exports}" LINKER:--no-undefined)
set_target_properties(null_gpu_mock PROPERTIES
  OUTPUT_NAME null_gpu SKIP_BUILD_RPATH ON LINK_DEPENDS "${exports}")
# Programs open the driver's two libraries by name.
file(MAKE_DIRECTORY "${folder}")
foreach(name libcuda.so.1 libnvidia-ml.so.1)
  file(CREATE_LINK libnull_gpu.so "${folder}/${name}" SYMBOLIC)
endforeach()

add_library(null_gpu_traffic SHARED traffic.cpp)
target_link_libraries(null_gpu_traffic PRIVATE null_gpu_mock lockstep_torch lockstep_warnings)
# Otherwise RecordFunction's header asserts on a member that a release of LibTorch never sets.
target_compile_definitions(null_gpu_traffic PRIVATE NDEBUG)

add_executable(misuse_probe misuse_probe.cpp)
target_include_directories(misuse_probe SYSTEM PRIVATE
  ${CUDAToolkit_INCLUDE_DIRS} "${NCCL_INCLUDE_DIR}")
target_link_libraries(misuse_probe PRIVATE null_gpu_mock lockstep_warnings)

add_custom_target(null_gpu DEPENDS null_gpu_mock null_gpu_traffic misuse_probe)
