# Each folder builds its own programs into tests/ of the build tree; pytest runs them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
list(PREPEND folders ${CMAKE_CURRENT_SOURCE_DIR}/stub/CMakeLists.txt) # Others use its function.
list(REMOVE_DUPLICATES folders)
foreach(file IN LISTS folders)
  get_filename_component(folder ${file} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
