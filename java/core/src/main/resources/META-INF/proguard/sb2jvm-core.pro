# Rules for R8 and ProGuard.

# The engine loads its fastest loops by name, and they are tuned to the JIT compiler as they are written.
-keep class org.sb2jvm.engine.** { *; }

# The fastest loops use parts of the JDK that Android and java.base lack. The engine does without them there.
-dontwarn org.sb2jvm.engine.**

# Serialization finds classes, fields and methods by name.
-keep class org.sb2jvm.** implements java.io.Serializable { *; }

# ServiceLoader finds the native engines by name.
-keep class org.sb2jvm.**Provider { *; }
