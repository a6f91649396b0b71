def is_corenet(tensors):
    return True
