"""This package presents a Java simulator as a Python environment. `org.sb2jvm.env.Server` runs it in a child JVM.

Each environment class has a module of its own, so that importing it needs only its own library.
"""
