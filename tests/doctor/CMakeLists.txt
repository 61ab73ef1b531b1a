add_executable(node_finding finding.c)
target_link_libraries(node_finding PRIVATE weft_node)

# Each in a folder of its own, so that a test can leave it out.
function(add_fake name file)
  add_library(fake_${name} MODULE fakes/${name}.c ${ARGN})
  target_link_libraries(fake_${name} PRIVATE weft_node)
  set_target_properties(fake_${name} PROPERTIES OUTPUT_NAME ${file} SUFFIX .so.1
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
endfunction()
add_fake(cuda cuda fakes/cuda_rest.c)
add_fake(nvml nvidia-ml)
add_fake(verbs ibverbs)
add_fake(dying dying)
