# This stands for an application that uses all of the public API. R8 reads the rules in the jar as well.
-keep public class org.sb2jvm.* { public *; }
