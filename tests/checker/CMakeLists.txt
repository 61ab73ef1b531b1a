add_library(checker STATIC proof.c shape.c channel.c memory.c)
target_link_libraries(checker PUBLIC weft_plan)

foreach(name plans mutations host_mutations layouts routes)
  add_executable(checker_${name} ${name}.c)
  target_link_libraries(checker_${name} PRIVATE checker unit_cases)
endforeach()
