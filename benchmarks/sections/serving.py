def measure(quick):
    raise NotImplementedError
