# This hospital's public keys. Send them to the coordinator.
format_version: 1
hospital:
  name: south
  node_key: ecdsa-sha2-nistp384 AAAAE2VjZHNhLXNoYTItbmlzdHAzODQAAAAIbmlzdHAzODQAAABhBF6Vpo3FamOYlGao0C4i7l/cZNH8sV9N4yEeA/wVWinmSPqA2n9s0oVOTaYuMn760lLo0rDLHvSb7zTkff5A+nttLnoo155IplIlFBLfXbnlS0FbX3QDzUefmAnhj4cJEA==
  sum_key: 91fa0ebea969859d3a93f5ae7b27a5c6ec36901093458dbaa830d7f39ae4106d
