# Makes the target lockstep_arrow. A pyarrow wheel has Arrow's C++ libraries and headers, but no CMake
# package.
set(LOCKSTEP_ARROW "" CACHE PATH
  "Apache Arrow's folder: an installation prefix, or a pip wheel's `pyarrow`")

set(arrow_places "")
if(LOCKSTEP_ARROW)
  set(arrow_places PATHS "${LOCKSTEP_ARROW}" NO_DEFAULT_PATH)
endif()
find_path(arrow_headers parquet/arrow/reader.h ${arrow_places}
  PATH_SUFFIXES include arrow/pyarrow/include NO_CACHE)
if(NOT arrow_headers)
  message(FATAL_ERROR "Apache Arrow was not found. Set -DLOCKSTEP_ARROW to its prefix, or to the "
    "`pyarrow` folder that `pip install pyarrow` makes; it is now \"${LOCKSTEP_ARROW}\".")
endif()
get_filename_component(arrow_root "${arrow_headers}/.." ABSOLUTE)
if(IS_SYMLINK "${arrow_root}")
  file(REAL_PATH "${arrow_root}" arrow_root)
  set(arrow_headers "${arrow_root}/include")
endif()

file(STRINGS "${arrow_headers}/arrow/util/config.h" arrow_version REGEX "^#define ARROW_SO_VERSION ")
string(REGEX MATCH "[0-9]+" arrow_version "${arrow_version}")
if(arrow_version LESS 2400)
  message(FATAL_ERROR "The Apache Arrow in ${arrow_root} is older than 24. Set -DLOCKSTEP_ARROW to "
    "the folder of a newer one.")
endif()

add_library(lockstep_arrow INTERFACE IMPORTED)
target_include_directories(lockstep_arrow INTERFACE "${arrow_headers}")
# A wheel's libparquet exports its own simdjson and OpenSSL, of other versions than the headers that
# Lockstep and libcurl were compiled with. Whichever library is loaded first serves the process.
string(JOIN "," loaded_first -Wl --push-state --no-as-needed
  "$<TARGET_FILE:simdjson::simdjson>" "$<TARGET_FILE:OpenSSL::Crypto>" --pop-state)
target_link_libraries(lockstep_arrow INTERFACE "${loaded_first}")
foreach(name parquet arrow)
  find_library(${name}_library lib${name}.so.${arrow_version} PATHS "${arrow_root}" NO_DEFAULT_PATH
    PATH_SUFFIXES lib lib64 "lib/${CMAKE_LIBRARY_ARCHITECTURE}" NO_CACHE REQUIRED)
  target_link_libraries(lockstep_arrow INTERFACE "${${name}_library}")
endforeach()
