# What a kit installs besides train: the GPU tests, the benchmarks, and the script that runs them.
list(APPEND programs ops_test kernels_test model_probe fault_shim)
add_custom_target(kit DEPENDS ${programs} null_gpu_mock)

# run.sh symlinks the target machine's `torch` and `nvidia` packages into the bundle. These folders
# hold the CUDA 13 and CUDA 12 runtimes.
list(APPEND library_folders nvidia/cu13/lib nvidia/cuda_runtime/lib)

file(CONFIGURE OUTPUT "${generated}/kit.json" @ONLY CONTENT [[
{"commit": "@LOCKSTEP_COMMIT@", "torch": "@LOCKSTEP_WHEEL@", "cuda": "@torch_cuda_major@"}
]])
install(FILES "${generated}/kit.json" DESTINATION ${home})
install(PROGRAMS "${here}/run.sh" DESTINATION .)
install(DIRECTORY tests DESTINATION ${home} FILES_MATCHING PATTERN *.py PATTERN pytest.ini
  PATTERN __pycache__ EXCLUDE)
# The null GPU, for rehearsing without a GPU. tests/support/null_gpu.py looks for it here.
install(DIRECTORY "${PROJECT_BINARY_DIR}/null_gpu" DESTINATION ${home}/build/cuda
  FILES_MATCHING PATTERN libnull_gpu.so PATTERN *.so.1)
