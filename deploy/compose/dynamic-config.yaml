# PostgreSQL's columns hold no more. With this a longer id is refused with a clear error.
limit.maxIDLength:
  - value: 255
