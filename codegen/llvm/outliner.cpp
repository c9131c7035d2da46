// A piece is a subtree of the dominator tree, so it has a single entry for any control flow.
#include "codegen/llvm/outliner.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Transforms/Utils/CodeExtractor.h>
#include <llvm/Transforms/Utils/Local.h>

#include <cstdlib>
#include <utility>
#include <vector>

#include "codegen/llvm/frame.h"

namespace taichi_like::codegen {
namespace {

// In LLVM instructions. Values cross a cut through memory, so ordinary kernels are not outlined.
constexpr std::size_t kLongFunction = 10'000;
constexpr std::size_t kPiece = 2'500;
constexpr std::size_t kLongBlock = 500;

void split_long_blocks(llvm::Function& function) {
  std::vector<llvm::Instruction*> cuts;
  for (llvm::BasicBlock& block : function) {
    std::size_t length = 0;
    for (llvm::Instruction& at : block) {
      if (llvm::isa<llvm::AllocaInst, llvm::PHINode>(at)) {  // these must stay where they are
        while (!cuts.empty() && cuts.back()->getParent() == &block) cuts.pop_back();
        length = 0;
      } else if (++length % kLongBlock == 0) {
        cuts.push_back(&at);
      }
    }
  }
  // From the end, so that each instruction moves once.
  for (llvm::Instruction* cut : llvm::reverse(cuts)) cut->getParent()->splitBasicBlock(cut);
}

// The GPU's assembler is superlinear in a kernel's loops, outlined or not, and unrolling adds more.
void keep_loops_rolled(llvm::Function& function) {
  const llvm::DominatorTree tree(function);
  const llvm::LoopInfo loops(tree);
  for (llvm::Loop* loop : loops.getLoopsInPreorder()) loop->setLoopAlreadyUnrolled();
}

class Cuts {
 public:
  explicit Cuts(llvm::Function& function) {
    const llvm::DominatorTree tree(function);
    const llvm::LoopInfo loops(tree);
    llvm::DenseMap<const llvm::DomTreeNode*, std::size_t> dominated;
    for (const llvm::DomTreeNode* node : llvm::post_order(tree.getRootNode())) {
      if (node == tree.getRootNode()) break;
      llvm::BasicBlock* block = node->getBlock();
      const std::size_t total = dominated.lookup(node) + length(block);
      if (total >= kPiece && !is_short(loops.getLoopFor(block))) {
        starts_.insert(block);
      } else {
        dominated[node->getIDom()] += total;
      }
    }
    for (const llvm::DomTreeNode* node : llvm::depth_first(tree.getRootNode())) {
      llvm::BasicBlock* block = node->getBlock();
      const Piece above =
          node->getIDom() == nullptr ? Piece{} : pieces_[node->getIDom()->getBlock()];
      pieces_[block] = starts_.contains(block) ? Piece{block, above.depth + 1} : above;
    }
  }

  // The entry block of each piece, callees before their callers.
  llvm::ArrayRef<llvm::BasicBlock*> starts() const { return starts_.getArrayRef(); }

  // The entry of the piece that holds `block`, or null if it stays in the original function.
  llvm::BasicBlock* start_of(const llvm::BasicBlock* block) const {
    return pieces_.lookup(block).start;
  }

  // Whether a whole piece lies between two blocks.
  bool are_apart(const llvm::BasicBlock* a, const llvm::BasicBlock* b) const {
    return std::abs(pieces_.lookup(a).depth - pieces_.lookup(b).depth) > 1;
  }

 private:
  struct Piece {
    llvm::BasicBlock* start = nullptr;
    int depth = 0;  // call depth
  };

  std::size_t length(const llvm::BasicBlock* block) {
    const auto [entry, is_new] = lengths_.try_emplace(block);
    if (is_new) entry->second = block->size();
    return entry->second;
  }

  // A cut in a short loop would cost a call in each iteration.
  bool is_short(const llvm::Loop* loop) {
    if (loop == nullptr) return false;
    std::size_t total = 0;
    return llvm::all_of(loop->blocks(), [&](const llvm::BasicBlock* block) {
      total += length(block);
      return total < kPiece;
    });
  }

  llvm::SetVector<llvm::BasicBlock*> starts_;
  llvm::DenseMap<const llvm::BasicBlock*, Piece> pieces_;
  llvm::DenseMap<const llvm::BasicBlock*, std::size_t> lengths_;
};

// Spills the values that are live across a whole piece. As arguments they would pass through every
// piece in between, which is quadratic in time and in stack space.
void demote_far_values(llvm::Function& function) {
  split_long_blocks(function);
  const Cuts cuts(function);
  move_far_values_to_frame(function, [&](const llvm::BasicBlock* a, const llvm::BasicBlock* b) {
    return cuts.are_apart(a, b);
  });
}

// LLVM's extractor visits every use of a piece's input, even in other pieces. So each piece gets
// its own no-op copy, which the optimiser removes.
void copy_inputs(llvm::Function& function, const Cuts& cuts) {
  std::vector<llvm::Use*> crossings;
  for (llvm::Instruction& user : llvm::instructions(function)) {
    if (llvm::isa<llvm::PHINode>(user)) continue;
    for (llvm::Use& use : user.operands()) {
      const auto* made = llvm::dyn_cast<llvm::Instruction>(use);
      // An aggregate cannot be bit-cast.
      if (made != nullptr && made->getType()->isSingleValueType() &&
          cuts.start_of(made->getParent()) != cuts.start_of(user.getParent()))
        crossings.push_back(&use);
    }
  }
  llvm::DenseMap<std::pair<llvm::Value*, llvm::BasicBlock*>, llvm::Value*> copies;
  for (llvm::Use* use : crossings) {
    llvm::Value* value = use->get();
    llvm::BasicBlock* start =
        cuts.start_of(llvm::cast<llvm::Instruction>(use->getUser())->getParent());
    llvm::Value*& copy = copies[{value, start}];
    if (copy == nullptr)
      copy = new llvm::BitCastInst(value, value->getType(), "", start->getFirstInsertionPt());
    use->set(copy);
  }
}

}  // namespace

std::vector<llvm::Function*> long_functions(llvm::Module& module) {
  std::vector<llvm::Function*> found;
  for (llvm::Function& function : module) {
    if (function.getInstructionCount() > kLongFunction) found.push_back(&function);
  }
  return found;
}

std::vector<llvm::Function*> outline(llvm::Function& function) {
  llvm::removeUnreachableBlocks(function);  // they would be other entries into a piece
  keep_loops_rolled(function);
  demote_far_values(function);
  split_long_blocks(function);
  const Cuts cuts(function);
  copy_inputs(function, cuts);
  const llvm::CodeExtractorAnalysisCache cache(function);
  std::vector<llvm::Function*> pieces;
  for (llvm::BasicBlock* start : cuts.starts()) {
    llvm::SmallVector<llvm::BasicBlock*> blocks;
    llvm::DominatorTree(function).getDescendants(start, blocks);
    llvm::Function* piece = llvm::CodeExtractor(blocks).extractCodeRegion(cache);
    if (piece == nullptr) continue;
    piece->setName(kPieceName);
    piece->addFnAttr(llvm::Attribute::NoInline);
    piece->setConvergent();  // it may hold a barrier
    pieces.push_back(piece);
  }
  return pieces;
}

}  // namespace taichi_like::codegen
