import grimp
import networkx as nx


def test_there_is_no_import_circle_even_within_functions_or_for_type_checking():
    graph = grimp.build_graph("fastsim", "fastsim_backends", "fastsim_cache", cache_dir=None)
    imports = nx.DiGraph(
        (one, other) for one in graph.modules for other in graph.find_modules_directly_imported_by(one)
    )
    assert len(imports) > 200
    assert [sorted(circle) for circle in nx.strongly_connected_components(imports) if len(circle) > 1] == []
