def write_pack(tenant, filters, provenance, file):
    raise NotImplementedError
