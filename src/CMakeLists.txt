add_library(lockstep_warnings INTERFACE)
target_compile_options(lockstep_warnings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${LOCKSTEP_WERROR}>>:-Werror>")

# Most of a file's compile time goes into headers and templates that its neighbours use too. Names in
# anonymous namespaces therefore have to be unique within a folder.
function(lockstep_unity target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${LOCKSTEP_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# One library per layer. Each gets an include root that links to its own headers alone, so
# including a layer that is not listed under USES does not compile.
function(lockstep_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "TORCH" "" "FOLDERS;USES;PRIVATE")
  if(arg_FOLDERS)
    list(TRANSFORM arg_FOLDERS APPEND "/*.cpp")
    file(GLOB sources CONFIGURE_DEPENDS ${arg_FOLDERS})
  else()
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  endif()
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(lockstep_${name} STATIC ${sources})
  lockstep_unity(lockstep_${name})
  target_link_libraries(lockstep_${name} PUBLIC ${arg_USES} PRIVATE lockstep_warnings ${arg_PRIVATE})

  set(headers "${PROJECT_SOURCE_DIR}/include/lockstep/${name}")
  if(EXISTS "${headers}")
    set(root "${PROJECT_BINARY_DIR}/layers/${name}")
    file(MAKE_DIRECTORY "${root}/lockstep")
    file(CREATE_LINK "${headers}" "${root}/lockstep/${name}" SYMBOLIC)
    target_include_directories(lockstep_${name} PUBLIC "$<BUILD_INTERFACE:${root}>")
  endif()
  if(arg_TORCH)
    target_link_libraries(lockstep_${name} PUBLIC lockstep_torch)
    target_precompile_headers(lockstep_${name} REUSE_FROM lockstep_precompiled)
  endif()
endfunction()

# Parsing LibTorch's tensor header is most of the time that a file takes to compile.
file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
add_library(lockstep_precompiled OBJECT "${CMAKE_CURRENT_BINARY_DIR}/precompiled.cpp")
target_link_libraries(lockstep_precompiled PRIVATE lockstep_base lockstep_torch lockstep_warnings)
target_precompile_headers(lockstep_precompiled PRIVATE
  <ATen/core/Tensor.h> <filesystem> <nlohmann/json.hpp> <spdlog/spdlog.h>)

lockstep_layer(base
  USES fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE PkgConfig::xxhash PkgConfig::icu $<$<BOOL:${ICONV_LIBRARY}>:${ICONV_LIBRARY}>)
lockstep_layer(job USES lockstep_base PRIVATE yaml-cpp::yaml-cpp Boost::program_options)
lockstep_layer(text
  USES lockstep_base PRIVATE PkgConfig::icu PkgConfig::pcre2 PkgConfig::utf8proc simdjson::simdjson)
lockstep_layer(hub USES lockstep_base PRIVATE CURL::libcurl OpenSSL::Crypto PkgConfig::libzip)
lockstep_layer(data
  USES lockstep_job lockstep_text
  PRIVATE lockstep_hub lockstep_arrow simdjson::simdjson yaml-cpp::yaml-cpp LibLZMA::LibLZMA
    ZLIB::ZLIB PkgConfig::utf8proc)
lockstep_layer(comm FOLDERS comm/mpi comm/placement comm/watchdog
  USES lockstep_job PRIVATE PkgConfig::mpi ${CMAKE_DL_LIBS})
lockstep_layer(collectives TORCH FOLDERS comm/device USES lockstep_comm)
lockstep_layer(ops TORCH FOLDERS ops ops/checks ops/composed ops/gpu ops/reference
  USES lockstep_base)
lockstep_layer(models TORCH USES lockstep_job lockstep_text lockstep_hub lockstep_ops)
lockstep_layer(tasks TORCH USES lockstep_data lockstep_models)
lockstep_layer(optim TORCH USES lockstep_models)
lockstep_layer(report USES lockstep_base PRIVATE lockstep_hub)
target_include_directories(lockstep_report SYSTEM PRIVATE ${Boost_INCLUDE_DIRS})
lockstep_layer(training TORCH USES lockstep_collectives lockstep_tasks lockstep_optim lockstep_report)
lockstep_layer(cli TORCH USES lockstep_training)
set_source_files_properties(cli/doctor.cpp cli/run.cpp PROPERTIES
  COMPILE_DEFINITIONS LOCKSTEP_VERSION="${PROJECT_VERSION}")

# The CPU kernels' flags let loops with square roots and comparisons vectorize. NaN still behaves.
file(GLOB cpu_kernels CONFIGURE_DEPENDS ops/cpu/*.cpp)
target_sources(lockstep_ops PRIVATE ${cpu_kernels})
if(LOCKSTEP_KIT)
  set_source_files_properties(ops/cpu/gemm.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_KIT)
else()
  target_link_libraries(lockstep_ops PRIVATE "${DNNL_LIBRARY}")
endif()
set_source_files_properties(${cpu_kernels} PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math;-ffp-contract=fast" SKIP_PRECOMPILE_HEADERS ON)

if(LOCKSTEP_CUDA)
  file(GLOB cuda_kernels CONFIGURE_DEPENDS ops/cuda/*.cu)
  add_library(lockstep_kernels STATIC ${cuda_kernels})
  target_include_directories(lockstep_kernels PRIVATE "${PROJECT_BINARY_DIR}/layers/ops")
  target_compile_options(lockstep_kernels PRIVATE $<$<BOOL:${LOCKSTEP_WERROR}>:--Werror=all-warnings>)
  target_sources(lockstep_ops PRIVATE ops/cuda/launcher.cpp)
  target_link_libraries(lockstep_ops PRIVATE lockstep_kernels lockstep_cuda)
  set_source_files_properties(ops/gpu/launch.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_CUDA)
  target_sources(lockstep_collectives PRIVATE comm/cuda/cuda_accelerator.cpp comm/cuda/real_nccl.cpp)
  target_link_libraries(lockstep_collectives PRIVATE lockstep_cuda)
else()
  target_sources(lockstep_collectives PRIVATE comm/no_cuda/no_accelerator.cpp)
endif()

add_executable(train cli/main.cpp)
target_link_libraries(train PRIVATE lockstep_cli lockstep_warnings)
