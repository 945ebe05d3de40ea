version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENT_ENUM, COMMENT_MESSAGE, COMMENT_RPC, COMMENT_SERVICE, COMMENT_FIELD]
# FILE, the strictest set: programs use the generated names, and stored rows the JSON ones.
breaking:
  use: [FILE]
