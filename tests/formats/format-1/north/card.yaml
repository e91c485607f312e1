# This hospital's public keys. Send them to the coordinator.
format_version: 1
hospital:
  name: north
  node_key: ecdsa-sha2-nistp384 AAAAE2VjZHNhLXNoYTItbmlzdHAzODQAAAAIbmlzdHAzODQAAABhBAo/j58K5vU4EdGfSykoNkilvF7Mbg8QBYPsO85UwCZD9z7Gjhz+8u3Z1Y79gxrewGtRzcsAYA+9Mr+ntDtEaBHNa/kJ33Emm3jZ9OzncWxt7pWi9zvHJSKM6e5uUh9KEA==
  sum_key: 0a78383cf7a10b30979bccf5b487791839f4ac8a8375665e7dc09cc122abe536
