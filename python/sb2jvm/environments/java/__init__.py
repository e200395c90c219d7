"""A Java simulator as a Python environment. It runs in a child JVM, where `org.sb2jvm.env.Server` serves it.

Each environment class has a module of its own, so that importing it needs only its own library.
"""
