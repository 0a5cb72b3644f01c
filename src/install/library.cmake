# Installs the static libraries, their headers and the CMake package.
include(CMakePackageConfigHelpers)
set(package lib/cmake/lockstep)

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
  COMPATIBILITY AnyNewerVersion)
install(FILES "${generated}/lockstep-config.cmake" "${generated}/lockstep-config-version.cmake"
  src/arrow.cmake src/dependencies.cmake src/torch.cmake DESTINATION ${package})
