"""Writes a range of trees as one function in LLVM's text form. The function is, in outline:

for each user:
    decide every split on a common feature, from the user's first row
    for each of the user's rows:
        for each tree:
            branch down to a leaf, the likelier side first, and add it to the row's sum
"""

import struct
from collections.abc import Collection

import numpy as np

from hedgerow.forests.trees import Trees


def _literal(value: float) -> str:
    return "0x" + struct.pack(">d", value).hex()


def range_function(name: str, trees: Trees, reached: np.ndarray | None, common: Collection[int]) -> str:
    """`reached` counts a sample's rows at each child: nodes from the front, and leaves from the back."""
    kind = "float" if trees.leaves.dtype == np.float32 else "double"
    tables, for_user, for_row = [], [], []
    for node, feature in enumerate(trees.feature.tolist()):
        tables += _set_table(name, trees, node)
        for_user += _test(name, trees, node, "%first_row") if feature in common else []

    def label(child: int) -> str:
        return f"node{child}" if child >= 0 else f"leaf{~child}"

    first_leaf = first_node = 0
    for tree, (root, count) in enumerate(zip(trees.root.tolist(), trees.leaf_count.tolist(), strict=True)):
        for_row.append(f"br label %{label(root)}")
        for node in range(first_node, first_node + count - 1):
            right, left = int(trees.right[node]), int(trees.left[node])
            weights = (
                "" if reached is None else f', !prof !{{!"branch_weights", i32 {reached[right]}, i32 {reached[left]}}}'
            )
            for_row += [f"node{node}:", *([] if trees.feature[node] in common else _test(name, trees, node, "%row"))]
            for_row.append(f"br i1 %right{node}, label %{label(right)}, label %{label(left)}{weights}")
        leaves = range(first_leaf, first_leaf + count)
        for_row += [*(f"leaf{leaf}: br label %tree{tree}" for leaf in leaves), f"tree{tree}:"]
        for at in range(trees.leaves.shape[1]):
            values = ", ".join(f"[{_literal(trees.leaves[leaf, at])}, %leaf{leaf}]" for leaf in leaves)
            for_row.append(f"%value{tree}.{at} = phi {kind} {values}")
        for at in range(trees.leaves.shape[1]):
            for_row.append(_ADD.format(id=f"{tree}.{at}", kind=kind, output=trees.output[tree] + at))
        first_leaf, first_node = first_leaf + count, first_node + count - 1
    parts = {"for_user": "\n".join(for_user), "for_row": "\n".join(for_row)}
    return "\n".join([*tables, _FUNCTION.format(name=name, kind=kind, **parts)])


def _set_table(name: str, trees: Trees, node: int) -> list[str]:
    if not np.isnan(trees.threshold[node]):
        return []
    bits = np.packbits(np.bincount(trees.set_of(node).astype(int), minlength=1) > 0, bitorder="little")
    return [f"@{name}.set{node} = private constant [{len(bits)} x i8] [{', '.join(f'i8 {byte}' for byte in bits)}]"]


def _test(name: str, trees: Trees, node: int, row: str) -> list[str]:
    """Defines `%right{node}`."""
    load = _LOAD.format(id=node, row=row, feature=trees.feature[node])
    if np.isnan(trees.threshold[node]):
        end, missing = _literal(trees.set_of(node).max(initial=0) + 1), str(trees.missing_right[node]).lower()
        return [load, _IN_SET.format(id=node, name=name, end=end, missing=missing)]
    comparison = "ugt" if trees.missing_right[node] else "ogt"  # unordered or ordered: true or false for NaN
    return [load, f"%right{node} = fcmp {comparison} double %x{node}, {_literal(trees.threshold[node])}"]


_FUNCTION = """
define void @{name}(ptr noalias %rows, i64 %width, ptr noalias %starts, i64 %users, ptr noalias %sums, i64 %stride) {{
entry:
  br label %user
user:
  %u = phi i64 [0, %entry], [%next_u, %user_done]
  %first = phi i64 [0, %entry], [%last, %user_done]
  %next_u = add i64 %u, 1
  %last_at = getelementptr i64, ptr %starts, i64 %next_u
  %last = load i64, ptr %last_at
  %first_offset = mul i64 %first, %width
  %first_row = getelementptr double, ptr %rows, i64 %first_offset
{for_user}
  br label %candidate
candidate:
  %r = phi i64 [%first, %user], [%next_r, %row_done]
  %offset = mul i64 %r, %width
  %row = getelementptr double, ptr %rows, i64 %offset
  %sum = getelementptr {kind}, ptr %sums, i64 %r
{for_row}
  br label %row_done
row_done:
  %next_r = add i64 %r, 1
  %more_rows = icmp slt i64 %next_r, %last
  br i1 %more_rows, label %candidate, label %user_done
user_done:
  %more_users = icmp slt i64 %next_u, %users
  br i1 %more_users, label %user, label %exit
exit:
  ret void
}}"""

_LOAD = """\
%at{id} = getelementptr double, ptr {row}, i64 {feature}
%x{id} = load double, ptr %at{id}"""

# A value out of the table's range is replaced by 0.5, which is in range but, not being whole, in no set.
_IN_SET = """\
%low{id} = fcmp oge double %x{id}, 0.0
%high{id} = fcmp olt double %x{id}, {end}
%within{id} = and i1 %low{id}, %high{id}
%safe{id} = select i1 %within{id}, double %x{id}, double 0.5
%code{id} = fptosi double %safe{id} to i64
%back{id} = sitofp i64 %code{id} to double
%whole{id} = fcmp oeq double %back{id}, %safe{id}
%byte_number{id} = lshr i64 %code{id}, 3
%byte_at{id} = getelementptr i8, ptr @{name}.set{id}, i64 %byte_number{id}
%byte{id} = load i8, ptr %byte_at{id}
%short{id} = trunc i64 %code{id} to i8
%shift{id} = and i8 %short{id}, 7
%shifted{id} = lshr i8 %byte{id}, %shift{id}
%bit{id} = trunc i8 %shifted{id} to i1
%member{id} = and i1 %bit{id}, %whole{id}
%nan{id} = fcmp uno double %x{id}, 0.0
%right{id} = select i1 %nan{id}, i1 {missing}, i1 %member{id}"""

_ADD = """\
%skip{id} = mul i64 %stride, {output}
%sum_at{id} = getelementptr {kind}, ptr %sum, i64 %skip{id}
%before{id} = load {kind}, ptr %sum_at{id}
%after{id} = fadd {kind} %before{id}, %value{id}
store {kind} %after{id}, ptr %sum_at{id}"""
