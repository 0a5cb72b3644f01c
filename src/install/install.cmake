# What `cmake --install` and CPack write; docs/install.md has the layout.
include(CMakePackageConfigHelpers)
set(here "${CMAKE_CURRENT_LIST_DIR}")
set(generated "${PROJECT_BINARY_DIR}/install")
set(home share/lockstep)
set(bundle lib/lockstep)
set(package lib/cmake/lockstep)

# The library
get_directory_property(targets DIRECTORY src BUILDSYSTEM_TARGETS)
foreach(target IN LISTS targets)
  get_target_property(type ${target} TYPE)
  if(type MATCHES "^(STATIC|INTERFACE)_LIBRARY$")
    string(REGEX REPLACE "^lockstep_" "" name ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
    install(TARGETS ${target} EXPORT lockstep ARCHIVE DESTINATION lib INCLUDES DESTINATION include)
  endif()
endforeach()
install(DIRECTORY include/lockstep DESTINATION include)
install(EXPORT lockstep NAMESPACE lockstep:: FILE lockstep-targets.cmake DESTINATION ${package})
configure_file("${here}/lockstep-config.cmake.in" "${generated}/lockstep-config.cmake" @ONLY)
write_basic_package_version_file("${generated}/lockstep-config-version.cmake"
  COMPATIBILITY SameMinorVersion)
install(FILES "${generated}/lockstep-config.cmake" "${generated}/lockstep-config-version.cmake"
  src/dependencies.cmake src/torch.cmake DESTINATION ${package})

# The program is installed as it was linked, with the folders of its libraries in its run path.
install(PROGRAMS "$<TARGET_FILE:train>" DESTINATION bin)
set(mpi_bundled OFF)
if(LOCKSTEP_BUNDLE)
  foreach(folder lib torch/lib nvidia/nccl/lib)
    set_property(TARGET train APPEND PROPERTY BUILD_RPATH "$ORIGIN/../${bundle}/${folder}")
  endforeach()
  cmake_path(IS_PREFIX LOCKSTEP_BUNDLE "${LOCKSTEP_MPIRUN}" NORMALIZE mpi_bundled)
  configure_file("${here}/bundle.cmake.in" "${generated}/bundle.cmake" @ONLY)
  install(SCRIPT "${generated}/bundle.cmake")
endif()

# The scripts, laid out as in a built checkout so that they serve both.
configure_file("${here}/env.sh.in" "${generated}/env.sh" @ONLY)
file(MAKE_DIRECTORY "${generated}/build")
file(CREATE_LINK ../../../bin/train "${generated}/build/train" SYMBOLIC)
install(PROGRAMS "${generated}/env.sh" launch/local.sh launch/quickstart.sh DESTINATION ${home}/launch)
install(FILES launch/common.sh launch/dependencies.sh DESTINATION ${home}/launch)
install(FILES README.md DESTINATION ${home})
install(DIRECTORY "${generated}/build" configs docs slurm DESTINATION ${home} USE_SOURCE_PERMISSIONS)

set(flavor cpu)
if(LOCKSTEP_CUDA)
  set(flavor cuda)
endif()
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME "lockstep-${PROJECT_VERSION}-${flavor}-linux-${CMAKE_SYSTEM_PROCESSOR}")
include(CPack)
