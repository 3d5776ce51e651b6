collect_ignore = ["inside"]  # `test_vm.py` names those, in the virtual machine
