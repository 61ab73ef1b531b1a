# The build tree has the installed layout, so that these work in both.
set(folder ${PROJECT_BINARY_DIR}/libexec/weft)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include/weft SYMBOLIC)

function(add_wrapper name variable compiler)
  configure_file(compile.in ${folder}/${name} @ONLY)
  install(PROGRAMS ${folder}/${name} DESTINATION libexec/weft)
endfunction()
add_wrapper(oshcc OSHCC_CC cc)
add_wrapper(oshc++ OSHCC_CXX c++)

add_executable(oshrun oshrun.c ../children.c ../command.c ../job.c ../mps.c)
target_include_directories(oshrun PRIVATE ..)
target_link_libraries(oshrun PRIVATE weft_node)
set_target_properties(oshrun PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder})
install(TARGETS oshrun RUNTIME DESTINATION libexec/weft)
