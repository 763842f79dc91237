// Graphs of kernel nodes, by the rules of "Graph Management" in the CUDA driver's manual, which HIP
// follows. A node's arguments are copied when it is added or updated. An executable graph is a copy
// of its graph, and an update to it changes only later launches.
#pragma once

#include <algorithm>

#include "calls.h"

namespace sim {

struct Graph;

struct GraphNode {
  const Graph* graph;
  std::vector<const GraphNode*> dependencies;
  Function function;
  Launch work;
};

struct Graph {
  std::vector<std::shared_ptr<GraphNode>> nodes;
};

struct Executable {
  std::weak_ptr<Graph> graph;
  std::vector<std::pair<const GraphNode*, GraphNode>> nodes;  // each with its own copy, in order
};

inline Handles<Graph>& graphs = *new Handles<Graph>;
inline Handles<GraphNode>& graph_nodes = *new Handles<GraphNode>;
inline Handles<Executable>& executables = *new Handles<Executable>;

inline size_t graph_launches = 0, node_updates = 0;

inline void* create_graph(unsigned flags) {
  require(flags == 0, invalid_value, "the flags must be 0");
  return graphs.add(std::make_shared<Graph>());
}

inline void* add_node(void* handle, void* const* dependencies, size_t count,
                      const Function& function, Launch work) {
  Graph& graph = *graphs[handle];
  require(dependencies || !count, invalid_value, "the dependencies are null");
  auto node = std::make_shared<GraphNode>(GraphNode{&graph, {}, function, std::move(work)});
  for (size_t i = 0; i < count; i++) {
    const GraphNode* earlier = graph_nodes[dependencies[i]].get();
    auto& all = node->dependencies;
    require(earlier->graph == &graph, invalid_value, "a dependency is in another graph");
    require(!std::count(all.begin(), all.end(), earlier), invalid_value,
            "a dependency is repeated");
    all.push_back(earlier);
  }
  graph.nodes.push_back(node);
  return graph_nodes.add(node);
}

// Of the nodes that are ready, the latest goes first, so that a missing dependency shows.
inline void* instantiate(void* handle) {
  auto& graph = graphs[handle];
  auto executable = std::make_shared<Executable>(Executable{graph});
  std::vector<const GraphNode*> done;
  auto is_done = [&](const GraphNode* node) { return std::count(done.begin(), done.end(), node); };
  while (done.size() < graph->nodes.size()) {
    auto& next = *std::find_if(graph->nodes.rbegin(), graph->nodes.rend(), [&](auto& node) {
      auto& all = node->dependencies;
      return !is_done(node.get()) && std::all_of(all.begin(), all.end(), is_done);
    });
    done.push_back(next.get());
    executable->nodes.emplace_back(next.get(), *next);
  }
  return executables.add(executable);
}

inline void update_node(void* handle, void* node, const Function& function, Launch work) {
  Executable& executable = *executables[handle];
  require(!executable.graph.expired(), invalid_value, "the node's graph was destroyed");
  for (auto& [original, copy] : executable.nodes) {
    if (original != graph_nodes[node].get()) continue;
    require(work.device == copy.work.device, invalid_value, "the function is another device's");
    copy.function = function, copy.work = std::move(work);
    node_updates++;
    return;
  }
  throw Error{invalid_value, "the node is not one of this graph's"};
}

inline void launch_graph(void* handle, const std::shared_ptr<Stream>& stream) {
  for (auto& [original, node] : executables[handle]->nodes) {
    require(node.function.loaded().device == stream->device, invalid_value,
            "the graph and the stream are on different devices");
    launch(stream, node.work);
  }
  graph_launches++;
}

}  // namespace sim

// For tests: graphs launched, nodes updated, kernels launched by themselves, and allocations made.
extern "C" void sim_count_calls(size_t* counts) {
  using namespace sim;
  std::lock_guard lock(driver_mutex);
  counts[0] = graph_launches, counts[1] = node_updates, counts[2] = single_launches;
  counts[3] = memory.allocations;
}
