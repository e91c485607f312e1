# Pinned by `ppcf hospital join`.
format_version: 1
address: 127.0.0.1:9443
certificate: MIIBkDCCARagAwIBAgIUC2ATKiMSZFvBjyRHDNKKM9WvyhMwCgYIKoZIzj0EAwIwHzEdMBsGA1UEAwwUcHBjZi1mZWQgY29vcmRpbmF0b3IwHhcNMjcwMTAxMTkwODIxWhcNMzYxMjMwMTkwODIxWjAfMR0wGwYDVQQDDBRwcGNmLWZlZCBjb29yZGluYXRvcjB2MBAGByqGSM49AgEGBSuBBAAiA2IABDfXsaaX86dHTrkSbdb5WakuccuUdlOpa46zynraMdHUfHTIu3hJSt0X/f91IIRq2W8ZM/NvTBmg9vsr3anXrc3ksE8GHcfnBn4RL5GdtccqYqUgKzmG9oeAoCjqjh9T76MTMBEwDwYDVR0RBAgwBocEfwAAATAKBggqhkjOPQQDAgNoADBlAjEAmym9Oa3kHKiCOOdlT2svp0pt1zY3BuIRMXiF8O3F8UEQDYySwDsLmwo5tilrkLs9AjBglD/8qVQ28Swo2NT7mhc4lUG0niBqet9Oz+tFrrxQb2OsbYCltR7fTbv2MH3wFBM=
hospitals:
- name: north
  node_key: ecdsa-sha2-nistp384 AAAAE2VjZHNhLXNoYTItbmlzdHAzODQAAAAIbmlzdHAzODQAAABhBAo/j58K5vU4EdGfSykoNkilvF7Mbg8QBYPsO85UwCZD9z7Gjhz+8u3Z1Y79gxrewGtRzcsAYA+9Mr+ntDtEaBHNa/kJ33Emm3jZ9OzncWxt7pWi9zvHJSKM6e5uUh9KEA==
  sum_key: 0a78383cf7a10b30979bccf5b487791839f4ac8a8375665e7dc09cc122abe536
- name: south
  node_key: ecdsa-sha2-nistp384 AAAAE2VjZHNhLXNoYTItbmlzdHAzODQAAAAIbmlzdHAzODQAAABhBF6Vpo3FamOYlGao0C4i7l/cZNH8sV9N4yEeA/wVWinmSPqA2n9s0oVOTaYuMn760lLo0rDLHvSb7zTkff5A+nttLnoo155IplIlFBLfXbnlS0FbX3QDzUefmAnhj4cJEA==
  sum_key: 91fa0ebea969859d3a93f5ae7b27a5c6ec36901093458dbaa830d7f39ae4106d
schema:
  target: ill
  positive: 'yes'
  columns:
    age:
      mutable: false
      range:
      - 18.0
      - 95.0
      decimals: 0
    bmi:
      missing: true
      direction: down
      range:
      - 10.0
      - 80.0
      decimals: 1
    dose:
      range:
      - 0.0
      - 5000.0
      decimals: 0
    smoking:
      categories:
      - never
      - former
      - current
      transitions:
        current:
        - former
    ill:
      categories:
      - 'no'
      - 'yes'
  draft:
    noise_multiplier: 14.0
    delta: 5.0e-08
