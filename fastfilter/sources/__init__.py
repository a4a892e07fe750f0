"""Where rows come from. Algorithms see a source only through `take` and `sweep`."""
