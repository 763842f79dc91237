"""NumPy's commonest small calls, made through its C API.

On a few hundred elements NumPy spends most of a call on finding out what is meant. These modules
know the usual cases, and go straight to NumPy's own inner loops, so the bits and the warnings are
the same. Each function may *decline*, by giving None or False, and its caller then asks NumPy.

They work only when compiled. Without a C compiler they are not imported, and `available` declines
everything.
"""
