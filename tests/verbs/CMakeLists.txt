add_executable(verbs_rails rails.c)
target_link_libraries(verbs_rails PRIVATE weft_node)

add_executable(verbs_registrations registrations.c)
target_link_libraries(verbs_registrations PRIVATE unit_cases weft_net)

add_executable(verbs_notes notes.c)
target_link_libraries(verbs_notes PRIVATE unit_cases weft_net)

if(WEFT_HAVE_VERBS)
  add_library(verbs_standin MODULE standin/gpu.c standin/objects.c standin/wire.c)
  target_link_libraries(verbs_standin PRIVATE weft_node ${CMAKE_DL_LIBS})
  set_target_properties(verbs_standin PROPERTIES OUTPUT_NAME ibverbs SUFFIX .so.1
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
