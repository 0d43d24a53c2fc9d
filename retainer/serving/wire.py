"""The few TensorFlow Serving messages that a client needs, without importing TensorFlow.

The official stubs load all of it (645 MB). These have the same names, numbers and encodings, and
a test holds them to the official definitions.
"""

from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from numpy.typing import NDArray

# Message -> "[repeated] type name number". A map is a repeated pair of key and value.
FIELDS = {
    "Dim": ["int64 size 1"],
    "TensorShapeProto": ["repeated Dim dim 2"],
    "TensorProto": [
        "int32 dtype 1",
        "TensorShapeProto tensor_shape 2",
        "bytes tensor_content 4",
        "bytes float_val 5",  # officially packed floats; this way nobody makes objects of them
        "repeated int32 int_val 7",
        "repeated string string_val 8",  # officially bytes; this way protobuf does the UTF-8
    ],
    "NamedTensor": ["string key 1", "TensorProto value 2"],
    "Int64Value": ["int64 value 1"],
    "ModelSpec": [
        "string name 1",
        "Int64Value version 2",
        "string signature_name 3",
        "string version_label 4",
    ],
    "PredictRequest": ["ModelSpec model_spec 1", "repeated NamedTensor inputs 2"],
    "PredictResponse": ["repeated NamedTensor outputs 1", "ModelSpec model_spec 2"],
    "Specific": ["repeated int64 versions 1"],
    "ServableVersionPolicy": ["Specific specific 102"],
    "VersionLabel": ["string key 1", "int64 value 2"],
    "ModelConfig": [
        "string name 1",
        "string base_path 2",
        "string model_platform 4",
        "ServableVersionPolicy model_version_policy 7",
        "repeated VersionLabel version_labels 8",
    ],
    "ModelConfigList": ["repeated ModelConfig config 1"],
    "ModelServerConfig": ["ModelConfigList model_config_list 1"],
}
PREDICT_METHOD = "/tensorflow.serving.PredictionService/Predict"
# gRPC's own 4 MiB would refuse a full batch of a wide table.
MESSAGE_LIMIT = ("grpc.max_receive_message_length", 256 << 20)

_FLOAT, _INT32, _STRING = 1, 3, 7  # TensorFlow's DataType
_DATA_TYPES: dict[np.dtype[Any], int] = {np.dtype(np.float32): _FLOAT, np.dtype(np.int32): _INT32}


def _build_pool() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="wire.proto", syntax="proto3")
    for message_name, declarations in FIELDS.items():
        message = file.message_type.add(name=message_name)
        for declaration in declarations:
            *repeated, kind, name, number = declaration.split()
            field = message.field.add(name=name, number=int(number))
            field.label = kinds.LABEL_REPEATED if repeated else kinds.LABEL_OPTIONAL
            if kind in FIELDS:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()  # private, so the official stubs can load beside it
    pool.Add(file)
    return pool


_POOL = _build_pool()
TensorProto, PredictRequest, PredictResponse, ModelServerConfig = (
    message_factory.GetMessageClass(_POOL.FindMessageTypeByName(name))
    for name in ("TensorProto", "PredictRequest", "PredictResponse", "ModelServerConfig")
)


def write_tensor(tensor: Any, array: NDArray[Any]) -> None:
    for size in array.shape:
        tensor.tensor_shape.dim.add(size=size)
    if array.dtype == object:
        tensor.dtype = _STRING
        tensor.string_val.extend(array.ravel().tolist())
    else:
        tensor.dtype = _DATA_TYPES[array.dtype]
        tensor.tensor_content = array.tobytes()


def read_tensor(tensor: Any) -> NDArray[Any]:
    """Reads ours and official ones. Raises ValueError if the values do not fill the shape."""
    if tensor.dtype not in (_FLOAT, _INT32, _STRING):
        raise ValueError(f"data type {tensor.dtype} is not float, int32 or string")
    values: NDArray[Any]
    if tensor.dtype == _STRING:
        values = np.fromiter(tensor.string_val[:], object, len(tensor.string_val))
    else:
        dtype = np.float32 if tensor.dtype == _FLOAT else np.int32
        given = (
            tensor.float_val if dtype is np.float32 else tensor.int_val
        ) or tensor.tensor_content
        values = np.frombuffer(given, dtype) if type(given) is bytes else np.array(given, dtype)
    return values.reshape([dim.size for dim in tensor.tensor_shape.dim])
