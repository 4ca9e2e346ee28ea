"""The paper's own recipe, which a gallery may choose: trained heads, and a fuser of KL alone."""
