load_from:
  - python_module:
      module_name: negcal_assets.definitions
      location_name: negcal
