octavo_library(octavo_runtime EMBEDDED COLD PRIVATE octavo_schema)
