# The libraries that Lockstep links. The installed CMake package reads this file too.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(Boost REQUIRED CONFIG COMPONENTS program_options)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)
find_package(LibLZMA REQUIRED)
find_package(CURL 7.87 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(icu REQUIRED IMPORTED_TARGET icu-uc icu-i18n)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
find_library(ICONV_LIBRARY iconv)
find_library(DNNL_LIBRARY dnnl REQUIRED)

if(NOT TARGET yaml-cpp::yaml-cpp)  # Its name since 0.8.
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()

# Ranks find each other only if the library and mpirun match, so look beside mpirun first.
find_program(LOCKSTEP_MPIRUN mpirun REQUIRED DOC "The mpirun of the Open MPI to build with")
block(SCOPE_FOR VARIABLES)
  cmake_path(SET mpi_prefix NORMALIZE "${LOCKSTEP_MPIRUN}/../..")
  set(ENV{PKG_CONFIG_PATH}
    "${mpi_prefix}lib/pkgconfig:${mpi_prefix}lib64/pkgconfig:$ENV{PKG_CONFIG_PATH}")
  pkg_check_modules(mpi REQUIRED IMPORTED_TARGET ompi-c>=4.1)
endblock()
if(mpi_VERSION VERSION_LESS 5)
  # Its C++ bindings would need a library of their own.
  set_property(TARGET PkgConfig::mpi APPEND PROPERTY INTERFACE_COMPILE_DEFINITIONS OMPI_SKIP_MPICXX)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/arrow.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/torch.cmake")
