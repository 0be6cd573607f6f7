"""Split a network of friends into circles."""
import hashlib
import json

import networkx as nx
import numpy as np

np.random.seed(5)
friends = nx.watts_strogatz_graph(300, 6, 0.3, seed=5)
circles = nx.community.louvain_communities(friends)

members = json.dumps(sorted(sorted(circle) for circle in circles))
with open("circles.json", "w") as out:
    out.write(members)
print("final", hashlib.sha256(members.encode()).hexdigest()[:16])
