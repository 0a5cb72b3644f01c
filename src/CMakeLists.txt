add_library(lockstep_warnings INTERFACE)
target_compile_options(lockstep_warnings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${LOCKSTEP_WERROR}>>:-Werror>")

# One library per folder. Each gets an include root that links to its own headers alone, so
# including a layer that is not listed under USES does not compile.
function(lockstep_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;PRIVATE")
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  if(NOT sources)
    add_library(lockstep_${name} INTERFACE)
    return()
  endif()
  set(root "${PROJECT_BINARY_DIR}/layers/${name}")
  file(MAKE_DIRECTORY "${root}/lockstep")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/include/lockstep/${name}" "${root}/lockstep/${name}" SYMBOLIC)
  add_library(lockstep_${name} STATIC ${sources})
  target_include_directories(lockstep_${name} PUBLIC "${root}")
  target_link_libraries(lockstep_${name} PUBLIC ${arg_USES} PRIVATE lockstep_warnings ${arg_PRIVATE})
endfunction()

lockstep_layer(base
  USES fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE PkgConfig::xxhash)
lockstep_layer(job USES lockstep_base PRIVATE yaml-cpp::yaml-cpp Boost::program_options)
lockstep_layer(text USES lockstep_base PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc simdjson::simdjson)
lockstep_layer(data
  USES lockstep_job lockstep_text
  PRIVATE simdjson::simdjson ZLIB::ZLIB PkgConfig::utf8proc $<$<BOOL:${ICONV_LIBRARY}>:${ICONV_LIBRARY}>)
lockstep_layer(hub USES lockstep_base PRIVATE CURL::libcurl OpenSSL::Crypto)
lockstep_layer(comm USES lockstep_job PRIVATE PkgConfig::mpi ${CMAKE_DL_LIBS})
lockstep_layer(report USES lockstep_base PRIVATE Crc32c::crc32c)
