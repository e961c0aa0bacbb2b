"""Trees as machine code. It is slower than `bitslice`, and runs only when it is named.

The method is from "Evaluating boosted decision trees for billions of users" (Ilic and Kuvshynov, 2017).
"""
