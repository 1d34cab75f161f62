# What `cmake --install` puts in a prefix, and what scikit-build-core puts in a wheel.

set(share_root "")
if(SKBUILD)
  # The destination "." is the Python package. A wheel cannot hold symbolic links.
  set_property(TARGET onnxprobe PROPERTY VERSION)
  set_property(TARGET onnxprobe PROPERTY SOVERSION)
  install(TARGETS onnxprobe onnxprobe_worker DESTINATION .)
  install(TARGETS onnxprobe_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
  set(share_root ${SKBUILD_DATA_DIR}/)

  set(OXP_RUNTIME_PACKAGE "" CACHE PATH "The onnxruntime package whose library the wheel holds")
  set(runtime_package ${OXP_RUNTIME_PACKAGE})
  if(NOT runtime_package)
    execute_process(
      COMMAND ${Python_EXECUTABLE} -c
              "import importlib.util as u; print(*u.find_spec('onnxruntime').submodule_search_locations)"
      OUTPUT_VARIABLE runtime_package OUTPUT_STRIP_TRAILING_WHITESPACE)
  endif()
  file(GLOB runtime_library ${runtime_package}/capi/libonnxruntime.so*)
  if(NOT runtime_library)
    message(FATAL_ERROR "Building the Python package needs the onnxruntime package.")
  endif()
  install(FILES ${runtime_library} ${runtime_package}/LICENSE
                ${runtime_package}/ThirdPartyNotices.txt DESTINATION runtime)
else()
  include(CMakePackageConfigHelpers)
  set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/onnxprobe)
  install(TARGETS onnxprobe_cli)
  install(TARGETS onnxprobe_worker DESTINATION libexec/onnxprobe)
  install(TARGETS onnxprobe EXPORT onnxprobe INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(FILES ${public_headers} ${umbrella_header}
          DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/onnxprobe)
  install(EXPORT onnxprobe NAMESPACE onnxprobe:: FILE onnxprobeConfig.cmake
          DESTINATION ${package_folder})
  write_basic_package_version_file(onnxprobeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES ${PROJECT_BINARY_DIR}/onnxprobeConfigVersion.cmake DESTINATION ${package_folder})

  # Relative to the file itself, so that `cmake --install --prefix` and a moved tree both work.
  file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
       ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/onnxprobe.pc.in onnxprobe.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/onnxprobe.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  install(FILES LICENSE TYPE DOC)
endif()

# The command writes its own man page and completions, so a cross build needs an emulator for them.
function(install_printed folder name)
  set(path ${PROJECT_BINARY_DIR}/share/${name})
  add_custom_command(OUTPUT ${path} DEPENDS onnxprobe_cli
                     COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/share
                     COMMAND onnxprobe_cli ${ARGN} > ${path})
  target_sources(onnxprobe_product PRIVATE ${path})
  install(FILES ${path} DESTINATION ${share_root}${folder})
endfunction()

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  install_printed(${CMAKE_INSTALL_MANDIR}/man1 onnxprobe.1 help --man)
  install_printed(${CMAKE_INSTALL_DATADIR}/bash-completion/completions onnxprobe completion bash)
  install_printed(${CMAKE_INSTALL_DATADIR}/zsh/site-functions _onnxprobe completion zsh)
  install_printed(${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d onnxprobe.fish completion fish)
endif()
