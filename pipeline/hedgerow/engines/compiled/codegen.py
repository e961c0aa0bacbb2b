"""Writes a range of trees as one function in LLVM's text form. The function is, in outline:

for each user:
    decide every condition on a common feature, from the user's first row
    for each of the user's rows:
        for each tree:
            branch down to a leaf, the likelier side first, and add it to the row's sum
"""

import struct
from collections.abc import Collection

import numpy as np

from hedgerow.forests.trees import Trees


def range_function(name: str, trees: Trees, reached: np.ndarray | None, common: Collection[int]) -> str:
    """Return the text of a function that adds the trees to each row's sums, with the tables that it needs.

    `reached` counts a sample's rows at each child: nodes from the front, and leaves from the back. Conditions on the
    `common` features are decided once for each user.
    """
    kind = "float" if trees.leaves.dtype == np.float32 else "double"
    tables = [_set_table(name, trees, node) for node in np.flatnonzero(np.isnan(trees.threshold)).tolist()]

    for_user = []
    for_row = []
    first_leaf = first_node = 0
    for tree, leaf_count in enumerate(trees.leaf_count.tolist()):
        nodes = range(first_node, first_node + leaf_count - 1)
        leaves = range(first_leaf, first_leaf + leaf_count)
        for_row.append(f"br label %{_label(trees.root[tree])}")
        for node in nodes:
            for_row.append(f"node{node}:")
            if trees.feature[node] in common:
                for_user += _condition(name, trees, node, "%first_row")
            else:
                for_row += _condition(name, trees, node, "%row")
            for_row.append(_branch(trees, node, reached))
        for_row += _add_leaf(trees, tree, leaves, kind)
        first_node = nodes.stop
        first_leaf = leaves.stop
    function = _FUNCTION.format(name=name, kind=kind, for_user="\n".join(for_user), for_row="\n".join(for_row))
    return "\n".join([*tables, function])


def _literal(value: float) -> str:
    return "0x" + struct.pack(">d", value).hex()


def _label(child: int) -> str:
    return f"node{child}" if child >= 0 else f"leaf{~child}"


def _set_table(name: str, trees: Trees, node: int) -> str:
    """Return a constant with a bit for each code, which says whether the node's set holds it."""
    is_member = np.bincount(trees.set_of(node).astype(int), minlength=1) > 0
    table = np.packbits(is_member, bitorder="little")
    content = ", ".join(f"i8 {byte}" for byte in table)
    return f"@{name}.set{node} = private constant [{len(table)} x i8] [{content}]"


def _condition(name: str, trees: Trees, node: int, row: str) -> list[str]:
    """Return the lines that define `%right{node}`: whether the row goes right."""
    load = _LOAD.format(id=node, row=row, feature=trees.feature[node])
    if np.isnan(trees.threshold[node]):
        end = _literal(trees.set_of(node).max(initial=0) + 1)
        missing = "true" if trees.missing_right[node] else "false"
        return [load, _IN_SET.format(id=node, name=name, end=end, missing=missing)]
    comparison = "ugt" if trees.missing_right[node] else "ogt"  # unordered or ordered: true or false for NaN
    return [load, f"%right{node} = fcmp {comparison} double %x{node}, {_literal(trees.threshold[node])}"]


def _branch(trees: Trees, node: int, reached: np.ndarray | None) -> str:
    """Return the jump to one of a node's children, weighted by the rows that reached each, if they were counted."""
    right = trees.right[node]
    left = trees.left[node]
    branch = f"br i1 %right{node}, label %{_label(right)}, label %{_label(left)}"
    if reached is None:
        return branch
    return f'{branch}, !prof !{{!"branch_weights", i32 {reached[right]}, i32 {reached[left]}}}'


def _add_leaf(trees: Trees, tree: int, leaves: range, kind: str) -> list[str]:
    """Return the lines in which a tree's leaves meet, and the values of the one reached are added to the sums."""
    lines = [f"leaf{leaf}: br label %tree{tree}" for leaf in leaves]
    lines.append(f"tree{tree}:")
    positions = range(trees.leaves.shape[1])
    for position in positions:  # LLVM wants all of a block's phis at its start
        values = ", ".join(f"[{_literal(trees.leaves[leaf, position])}, %leaf{leaf}]" for leaf in leaves)
        lines.append(f"%value{tree}.{position} = phi {kind} {values}")
    for position in positions:
        lines.append(_ADD.format(id=f"{tree}.{position}", kind=kind, output=trees.output[tree] + position))
    return lines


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
