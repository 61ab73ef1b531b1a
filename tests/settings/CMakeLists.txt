add_executable(settings_conf conf.c)
target_link_libraries(settings_conf PRIVATE unit_cases weft_base)
