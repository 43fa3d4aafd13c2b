"""Speed and quality of fastvec beside its peers."""
