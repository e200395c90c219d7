# Stands for an application that uses all of the public API.
-keep public class org.sb2jvm.* { public *; }
