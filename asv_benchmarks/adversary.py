"""Print the worst attacks that a climb finds: `python -m asv_benchmarks.adversary`."""

from .benchmarks.climb import worst_attack

if __name__ == "__main__":
    for eps in (0.05, 0.1, 0.2):
        genes, score = worst_attack(eps=eps)
        print(f"eps {eps}: error {score:.2f}\n{genes.round(2)}")
