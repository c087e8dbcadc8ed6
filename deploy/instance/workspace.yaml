# The code server, the UI and the daemon share one network namespace.
load_from:
  - grpc_server:
      host: 127.0.0.1
      port: 4000
      location_name: negcal
