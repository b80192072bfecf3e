#include "bpffs/tree.hpp"

#include <cstdio>

#include "base/versions/catch.hpp"

namespace xb::bpffs {
namespace {

using Objects = std::vector<ObjectRef>;

struct TreeFixture {
  u64 pin(const std::string& name, ObjectRef object, u64 directory = Tree::kRoot) {
    return tree->add_pin(directory, name, {0600}, object).value()->status.st_ino;
  }
  u64 mkdir(const std::string& name) {
    return tree->add_directory(Tree::kRoot, name, {0755}).value()->status.st_ino;
  }
  nlink_t links(u64 inode) { return tree->find(inode).value()->status.st_nlink; }

  int wake_ups = 0;
  References references{[this] { ++wake_ups; }};
  std::optional<Tree> tree{std::in_place, references, Ownership{01777}};
};

}  // namespace

TEST_CASE_METHOD(TreeFixture, "an object is released once, unless it is held again first") {
  references.add(1);
  references.add(2);
  references.remove(1);
  references.remove(2);
  references.add(2);
  CHECK(wake_ups == 1);
  CHECK(references.take_released() == Objects{1});
  CHECK(references.take_released().empty());
  CHECK(references.held() == Objects{2});
  references.remove(2);
  CHECK(wake_ups == 2);
}

TEST_CASE_METHOD(TreeFixture, "a pin is released with its last name, whatever the kernel caches") {
  const u64 inode = pin("first", 7);
  tree->find(inode).value()->lookups = 2;
  REQUIRE(tree->link(inode, Tree::kRoot, "second"));
  REQUIRE(tree->remove(Tree::kRoot, "first"));
  CHECK(references.take_released().empty());
  REQUIRE(tree->remove(Tree::kRoot, "second"));
  CHECK(references.take_released() == Objects{7});

  CHECK(tree->link(inode, Tree::kRoot, "third").error().code == ENOENT);
  tree->forget(inode, 1);
  CHECK(tree->find(inode));
  tree->forget(inode, 1);
  CHECK_FALSE(tree->find(inode));
}

TEST_CASE_METHOD(TreeFixture, "renaming over a pin releases it, unless that was forbidden") {
  pin("old", 1);
  pin("new", 2);
  CHECK(tree->rename(Tree::kRoot, "new", Tree::kRoot, "old", RENAME_NOREPLACE).error().code ==
        EEXIST);
  REQUIRE(tree->rename(Tree::kRoot, "new", Tree::kRoot, "old", 0));
  CHECK(references.take_released() == Objects{1});
  CHECK(tree->find(Tree::kRoot, "old").value()->object == 2);
}

TEST_CASE_METHOD(TreeFixture, "a directory's links follow it when it moves") {
  const u64 outer = mkdir("outer");
  const u64 inner = mkdir("inner");
  CHECK(links(Tree::kRoot) == 4);
  REQUIRE(tree->rename(Tree::kRoot, "inner", outer, "moved", 0));
  CHECK(links(Tree::kRoot) == 3);
  CHECK(links(outer) == 3);
  CHECK(links(inner) == 2);
  CHECK(tree->find(inner).value()->parent == outer);
}

TEST_CASE_METHOD(TreeFixture, "nothing can be pinned in a directory that was removed") {
  const u64 directory = mkdir("gone");
  tree->find(directory).value()->lookups = 1;
  REQUIRE(tree->remove(Tree::kRoot, "gone"));
  CHECK(tree->add_pin(directory, "late", {0600}, 1).error().code == ENOENT);
  CHECK(references.held().empty());
}

TEST_CASE_METHOD(TreeFixture, "a full tree refuses new names until one is removed") {
  const std::string target(4000, 'x');
  const auto add = [&](u64 number) {
    return tree->add_symlink(Tree::kRoot, std::to_string(number), {}, target);
  };
  u64 count = 0;
  while (count * target.size() <= Tree::kMaxBytes && add(count)) ++count;
  CHECK(count * target.size() > Tree::kMaxBytes / 2);
  REQUIRE(add(count).error().code == ENOSPC);
  REQUIRE(tree->remove(Tree::kRoot, "1000"));
  REQUIRE(tree->remove(Tree::kRoot, "1001"));
  CHECK(add(count));
}

TEST_CASE_METHOD(TreeFixture, "a tree that ends releases its pins") {
  pin("deep", 5, mkdir("directory"));
  tree.reset();
  CHECK(references.take_released() == Objects{5});
}

}  // namespace xb::bpffs
