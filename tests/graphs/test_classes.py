from itertools import combinations, permutations

import networkx as nx
import pytest

from dmgpy.errors import InputError
from dmgpy.graphs import classes


def labelled_graphs(size):
    pairs = list(combinations(range(size), 2))
    for chosen in range(2 ** len(pairs)):
        graph = nx.empty_graph(size)
        graph.add_edges_from(pair for bit, pair in enumerate(pairs) if chosen >> bit & 1)
        yield graph


def eliminates(graph, order):
    later = ([u for u in order[k + 1 :] if u in graph[v]] for k, v in enumerate(order))
    return all(graph.has_edge(*pair) for neighbours in later for pair in combinations(neighbours, 2))


def nests(graph, order):
    return all({u, *graph[u]} <= {v, *graph[v]} for u, v in combinations(order, 2) if graph.has_edge(u, v))


def assert_proved(graph):
    """Either answer comes with its proof: an order or a witness."""
    if cycle := classes.chordless_cycle(graph):
        assert len(set(cycle)) == len(cycle) == graph.subgraph(cycle).number_of_edges() >= 4
        assert nx.is_path(graph, [*cycle, cycle[0]])
        assert classes.elimination_order(graph) is None
    else:
        assert eliminates(graph, classes.elimination_order(graph))
    if path := classes.induced_path(graph):
        a, u, v, b = path
        assert len(set(path)) == 4 and nx.is_path(graph, path)
        assert not graph.has_edge(a, v) and not graph.has_edge(u, b)
        assert classes.hasse_order(graph) is None
    else:
        assert nests(graph, classes.hasse_order(graph))
        assert nests(graph, classes.elimination_order(graph))


@pytest.mark.parametrize(("size", "decomposable", "homogeneous"), [(1, 1, 1), (3, 8, 8), (4, 61, 49), (5, 822, 402)])
def test_every_small_graph(size, decomposable, homogeneous):
    graphs = list(labelled_graphs(size))
    assert sum(map(classes.is_decomposable, graphs)) == decomposable
    assert sum(map(classes.is_homogeneous, graphs)) == homogeneous
    for graph in graphs:
        assert_proved(graph)


def test_random_graphs_and_their_triangulations():
    for seed in range(150):
        graph = nx.gnp_random_graph(6 + seed % 12, 0.1 + seed % 7 / 10, seed)
        assert classes.is_decomposable(graph) == nx.is_chordal(graph)
        assert_proved(graph)
        if seed < 30:
            assert_proved(nx.complete_to_chordal_graph(graph)[0])


def test_orders_are_judged_by_their_definitions():
    for graph in labelled_graphs(4):
        for order in permutations(graph):
            assert classes.is_elimination_order(graph, order) == eliminates(graph, order)
            assert classes.is_hasse_order(graph, order) == nests(graph, order)


def test_answers_ignore_the_order_of_edges():
    graph = nx.gnp_random_graph(30, 0.2, 1)
    reversed_edges = nx.empty_graph(30)
    reversed_edges.add_edges_from(list(graph.edges)[::-1])
    for answer in (classes.search_order, classes.chordless_cycle, classes.induced_path):
        assert answer(graph) == answer(reversed_edges)


def test_a_long_cycle_is_found_whole():
    assert sorted(classes.chordless_cycle(nx.cycle_graph(1000))) == list(range(1000))


@pytest.mark.parametrize(
    ("order", "cause"),
    [("abx", "names x"), ("abbc", "repeats b"), ("ab", "leaves out c"), ("bac", "b precedes its neighbours a and c")],
)
def test_a_bad_order_is_explained(order, cause):
    classes.check_order(nx.path_graph("abc"), "abc")
    with pytest.raises(InputError, match=cause):
        classes.check_order(nx.path_graph("abc"), order)
